from citewell.settings.base import Group


class FleetSettings(Group):
    pass
