from datetime import date

import pytest

from citewell_worker.text.extract import extract

URL = "https://example.com/news/story.pdf"
MENU = '<nav><a href="/">Home</a><a href="/about">About us</a></nav>'
ARTICLE = "".join(
    f"<p>Paragraph {n} tells how the harbour was dredged, what the work cost, and who paid for it all.</p>"
    for n in range(8)
)


def read(body, title="A page", head=""):
    source = f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"
    return extract(source.encode(), name=URL, content_type="application/pdf")


def test_an_article_comes_without_its_surroundings():
    page = read(
        f"""{MENU}<article><h1>The harbour</h1>{ARTICLE}<p style="display:none">Unseen words.</p>
        <p>It is <b>all</b> in <a href="../report#top">the full
        report</a>, under max_depth [2].</p></article><footer>All rights reserved.</footer>""",
        title="The harbour | Daily",
        head='<meta property="article:published_time" content="2025-06-07T10:00:00Z">',
    )
    assert (page.kind, page.title, page.published_at) == ("html", "The harbour", date(2025, 6, 7))
    assert page.text.startswith("# The harbour\n\nParagraph 0")
    assert page.text.endswith("\n\nIt is all in the full report, under max_depth [2].")
    assert "Unseen" not in page.text
    assert page.links[0] == ("the full report", "https://example.com/report")
    assert ("About us", "https://example.com/about") in page.links


def test_a_table_row_makes_sense_alone():
    page = read(
        f"""<article>{ARTICLE}</article><div><table>
        <tr><th rowspan=2>Model<th colspan=2>Price<th rowspan=2>Tools<tr><th>In<th>Out
        <tr><td rowspan=2>Large<td><s>$5</s>$3<td>10<sup>6</sup><td><img alt="Yes">
        <tr><td colspan=2>free<td>a|b</table></div>"""
    )
    assert page.text.endswith(
        "| Model | Price In | Price Out | Tools |\n|---|---|---|---|\n"
        "| Large | ~~$5~~ $3 | 10^6 | Yes |\n| Large | free | free | a\\|b |"
    )


def test_price_cards_beside_an_article_are_kept():
    cards = "".join(
        f"<div><h3>{name}</h3><div><span>${price}</span><span>a month</span></div></div>"
        for name, price in (("Starter", 9), ("Team", 49))
    )
    text = read(f"{MENU}<section>{cards}</section><article>{ARTICLE}</article>").text
    assert "### Starter\n\n$9 a month\n\n### Team\n\n$49 a month" in text


def test_code_and_lists_keep_their_shape():
    text = read(
        f"""<main>{ARTICLE}
<pre><code class="language-py">if a:\n    b[0](c) <span class="comment"># why</span>
</code></pre><ol><li>One<ul><li>Inner</li></ul></li><li><p>Two</p></li></ol>{ARTICLE}</main>"""
    ).text
    assert "```py\nif a:\n    b[0](c) # why\n```\n\n1. One\n   - Inner\n2. Two\n\n" in text


def test_text_after_a_misplaced_end_tag_or_many_unclosed_ones_is_kept():
    assert "Paragraph 7" in read(f"<p>Start</p></body></html>{'<div>' * 400}{ARTICLE}").text


@pytest.mark.parametrize(
    ("encoding", "label"), [("gbk", ""), ("gbk", "gb2312"), ("gbk", "utf-8"), ("big5", ""), ("utf-8", "gbk")]
)
def test_chinese_is_decoded_whatever_the_label(encoding, label):
    words = "港口的疏浚工程在今年三月完成，總共花費了兩億元，由市政府和航運公司共同負擔。"
    source = f'<html><meta charset="{label}"><body><p>{words}</p></body></html>'
    assert extract(source.encode(encoding), name=URL).text == words


SCRIPT = "<script src=app.js></script>"
WALLS = [
    ("App", f"<div id=root></div>{SCRIPT}"),
    ("App", f"<noscript>You need to enable JavaScript to run this app.</noscript>{SCRIPT}"),
    (
        "Acme",
        f"{MENU}<main>Loading...</main><footer>© 2026 Acme Inc. All rights reserved.</footer>{SCRIPT}",
    ),
    ("新闻", f"<div>正在加载，请稍候…</div>{SCRIPT}"),
    ("Just a moment...", "<h1>example.com</h1><p>Verifying you are human. This may take a few seconds.</p>"),
    ("Acme", "<h1>One more step</h1><p>Please complete the security check to access this site.</p>"),
    ("安全验证", "<p>请完成下方验证后继续访问</p><p>拖动滑块完成拼图</p>"),
    (
        "Daily",
        "<h1>Your choices</h1><p>We and our 812 partners use cookies to store and access information on your "
        "device and to show you personalised advertising.</p><p>You can change this at any time.</p>",
    ),
    ("日报", "<p>我们使用Cookie来改善您的体验。继续浏览即表示您同意。</p><button>接受全部</button>"),
]
CONTENT = [
    ("Hours", "<p>Open 9 to 5.</p>"),
    ("Status", f"<p>The ferry runs every 20 minutes from pier 4.</p>{SCRIPT}"),
    ("公告", f"<p>图书馆三月五日闭馆一天。</p>{SCRIPT}"),
    ("Loading", f"<h1>Loading</h1>{ARTICLE}"),
    ("How CAPTCHAs work", f'<h1>CAPTCHAs</h1><p>A page says "verify you are human".</p>{ARTICLE}'),
    (
        "CAPTCHA",
        '<p>Turing proposed his test in 1950. Sites now ask "are you a robot?" in its spirit. The first '
        "CAPTCHAs, in 1997, showed bent letters. Programs have read those better than people since 2014.</p>",
    ),
    ("验证码的历史", "<p>验证码诞生于1997年，用于区分人和机器。滑块验证码在2012年后流行。</p>"),
    ("Harbour", f"<div>We use cookies.</div>{ARTICLE}<div>Loading...</div>{SCRIPT}"),
]


@pytest.mark.parametrize(("title", "body"), WALLS, ids=range(len(WALLS)))
def test_a_wall_needs_the_browser(title, body):
    assert read(body, title).needs_browser


@pytest.mark.parametrize(("title", "body"), CONTENT, ids=range(len(CONTENT)))
def test_content_does_not(title, body):
    assert not read(body, title).needs_browser
