from citewell.settings.base import Group


class InterfaceSettings(Group):
    pass
