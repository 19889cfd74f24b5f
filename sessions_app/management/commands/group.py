"""`harness group`"""

from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import Group

from sessions_app.access.event_types import check_types, grantable_types
from sessions_app.access.groups import members_of, remove_group, save_group, shortfalls, types_of
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand


class Command(ConsoleCommand):
    help = "Set, list or remove the groups that say which types of event their members read."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        save = actions.add_parser("set", help="create a group, or replace what it reads")
        save.add_argument("name")
        types = save.add_mutually_exclusive_group(required=True)
        types.add_argument("--read", nargs="*", metavar="TYPE", help="only these")
        types.add_argument("--all-but", nargs="+", metavar="TYPE", help="today's other types")
        actions.add_parser("list", help="print name, members and types")
        actions.add_parser("remove", help="remove a group with no members").add_argument("name")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "set":
            types = options["read"]
            if left_out := options["all_but"]:
                check_types(left_out)
                types = grantable_types().difference(left_out)
            group = save_group(options["name"], types, actor=COMMAND_LINE)
            self.tell("\n".join([f"Saved {group}.", *shortfalls(group)]))
        elif action == "remove":
            remove_group(options["name"], actor=COMMAND_LINE)
            self.tell(f"Removed {options['name']}.")
        else:
            for group in Group.objects.order_by("name"):
                lists = (members_of(group), sorted(types_of(group)))
                self.stdout.write("\t".join([group.name, *(",".join(it) or "-" for it in lists)]))
