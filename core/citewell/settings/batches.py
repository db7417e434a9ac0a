from citewell.settings.base import Group


class BatchSettings(Group):
    pass
