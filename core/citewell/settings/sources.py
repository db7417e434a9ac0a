from citewell.settings.base import Group, Names


class SourceSettings(Group):
    blocklist: Names = ()
    """Domains that no job searches or reads."""
