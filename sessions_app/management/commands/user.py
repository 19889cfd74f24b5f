"""`harness user`"""

from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from sessions_app.access.groups import group_names
from sessions_app.access.links import sign_in_link
from sessions_app.access.users import add_user, change_user
from sessions_app.errors import Invalid
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.models import Role, User

ROLES = ["viewer", "operator", "admin"]
GROUP_HELP = "read only what this group reads; may be repeated"


class Command(ConsoleCommand):
    help = "Add, list or change teammates."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add a teammate, and print their sign-in link")
        add.add_argument("name")
        add.add_argument("--role", required=True, choices=ROLES)
        add.add_argument("--group", action="append", default=[], help=GROUP_HELP)

        change = actions.add_parser("set", help="change a teammate's role, groups or access")
        change.add_argument("name")
        change.add_argument("--role", choices=ROLES)
        change.add_argument("--active", action=BooleanOptionalAction, help="may they sign in?")
        groups = change.add_mutually_exclusive_group()
        groups.add_argument("--group", action="append", help=GROUP_HELP)
        groups.add_argument(
            "--no-groups", dest="group", action="store_const", const=[], help="read everything"
        )
        actions.add_parser("list", help="print name, role, groups and whether they are active")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "add":
            role = Role(options["role"])
            user = add_user(options["name"], role, options["group"], actor=COMMAND_LINE)
            self.stdout.write(sign_in_link(user))
        elif action == "set":
            self._change(options["name"], options["role"], options["group"], options["active"])
        else:
            for user in User.objects.order_by("username"):
                groups = ",".join(group_names(user)) or "-"
                state = "active" if user.is_active else "inactive"
                self.stdout.write("\t".join([user.username, user.role, groups, state]))

    def _change(
        self, name: str, role: str | None, groups: list[str] | None, active: bool | None
    ) -> None:
        if (role, groups, active) == (None, None, None):
            raise Invalid("Give --role, --group, --no-groups, --active or --no-active.")
        new_role = Role(role) if role else None
        change_user(name, actor=COMMAND_LINE, role=new_role, groups=groups, active=active)
        self.tell(f"Changed {name}.")
