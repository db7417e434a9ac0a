import pytest

from citewell.errors import Invalid
from citewell.settings.server import ServerSettings
from citewell.store import stored_settings
from citewell.store.stored_settings import FIELDS, SECRETS, LiveSettings

HERE, THERE = "https://here.example/v1", "https://there.example/v1"


@pytest.fixture
def save(store, env):
    return lambda more_env=None, **changes: store.call(stored_settings.save, env | (more_env or {}), changes)


@pytest.fixture
def current(store, env):
    def load(**more_env):
        live = LiveSettings(store, env | more_env)
        live.refresh()
        return live.current

    return load


def test_a_change_reaches_a_running_process_under_its_environment(store, env, save):
    live = LiveSettings(store, env | {"CITEWELL_MODEL": "from-environment"})
    save(CITEWELL_MODEL="stored", CITEWELL_BLOCKLIST="a.example, b.example")
    assert not live.loaded
    live.refresh()
    first = live.current
    assert (live.loaded, first.model, first.blocklist) == (
        True,
        "from-environment",
        ("a.example", "b.example"),
    )
    live.refresh()
    assert live.current is first
    save(CITEWELL_BLOCKLIST=" ")
    live.refresh()
    assert live.current.blocklist == ()


def test_secrets_are_encrypted_at_rest(store, save, current):
    save(TAVILY_API_KEY="tvly-hush", CRAWL4AI_URL="https://me:hush@reader.example")
    assert "hush" not in repr(store.call(stored_settings.read))
    assert current().keys_of("tavily") == ("tvly-hush",)
    assert current().crawl4ai_url == "https://me:hush@reader.example"


def test_a_key_that_cannot_be_decrypted_lets_no_other_provider_in(store, env, save):
    del env["SEARXNG_URL"]
    save(TAVILY_API_KEY="tvly-hush")
    live = LiveSettings(store, env | {"CITEWELL_SECRET_KEY": "another"})
    live.refresh()
    assert live.current.web_providers() == ["tavily"]
    assert store.call(stored_settings.read).over(live.env)[1] == ["TAVILY_API_KEY"]


PAIRS = [
    ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    ("CITEWELL_WRITE_API_KEY", "CITEWELL_WRITE_BASE_URL"),
    ("CITEWELL_WRITE_API_KEY", "OPENAI_BASE_URL"),
    ("FIRECRAWL_API_KEY", "FIRECRAWL_API_URL"),
    ("CRAWL4AI_API_TOKEN", "CRAWL4AI_URL"),
]


@pytest.mark.parametrize(("key", "address"), PAIRS)
def test_a_key_goes_only_to_the_address_it_was_given_for(store, env, save, key, address):
    def in_force(**more):
        values, _ = store.call(stored_settings.read).over(env | more)
        return values.get(key), values.get(address)

    with pytest.raises(Invalid, match=f"{address} is locked, because {key}"):
        save({key: "theirs"}, **{address: THERE})
    save(**{key: "first", address: HERE})
    for moved in (THERE, ""):
        with pytest.raises(Invalid, match=f"enter {key} again"):
            save(**{address: moved})
    assert in_force() == ("first", HERE)
    assert in_force(**{key: "theirs"}) == ("theirs", None)
    assert in_force(**{address: THERE}) == (None, THERE)
    save(**{key: "second", address: THERE})
    assert in_force() == ("second", THERE)


def test_every_key_is_tied_to_its_address():
    unmovable = {name for name in SECRETS if not stored_settings.locks({name: "x"}).keys() - {name}}
    assert unmovable == {"GEMINI_API_KEY"}
    assert {name for name in FIELDS if name.endswith(("_KEY", "_TOKEN"))} == SECRETS


def test_what_belongs_to_the_machine_cannot_be_stored(save):
    names = [field.alias for field in ServerSettings.model_fields.values()]
    for name in [*names, "CITEWELL_ALLOW_NETWORKS", "CITEWELL_PROXY", "CITEWELL_CHROMIUM_PATH", "PATH"]:
        with pytest.raises(Invalid, match="cannot be stored"):
            save(**{name: "x"})


def test_one_bad_value_stores_nothing(save, current):
    with pytest.raises(Invalid, match="CITEWELL_MODEL_RPM"):
        save(CITEWELL_MODEL="small", CITEWELL_MODEL_RPM="fast")
    assert current().model is None
