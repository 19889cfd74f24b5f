import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import sessions_app.log.event


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("sessions_app", "0003_search_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True)),
                ("stored_definition", models.TextField(editable=False)),
                ("paused", models.BooleanField(default=False)),
                ("pause_reason", models.TextField(blank=True)),
                (
                    "retired",
                    models.BooleanField(default=False, help_text="Paused, and not to be resumed."),
                ),
                ("next_run_at", models.DateTimeField(blank=True, null=True)),
                (
                    "overdue",
                    models.BooleanField(
                        default=False, help_text="Its lateness needs no further alert."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "agent",
                    models.CharField(help_text="Or * for all agents together.", max_length=64),
                ),
                ("span", models.IntegerField(help_text="In seconds.")),
                ("start", models.BigIntegerField(help_text="In seconds since the epoch.")),
                ("tally", models.TextField()),
            ],
            options={
                "db_table": "rollup",
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "span", "start"), name="rollup_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="RollupCursor",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
                (
                    "seq",
                    models.BigIntegerField(
                        default=0, help_text="Every event up to this one is counted."
                    ),
                ),
                (
                    "head",
                    models.BigIntegerField(
                        default=0, help_text="The log is known to reach this far."
                    ),
                ),
                (
                    "pending",
                    models.TextField(
                        default="{}", help_text="Calls and feedback not yet answered."
                    ),
                ),
                (
                    "resting_until",
                    models.DateTimeField(blank=True, help_text="After a failed read.", null=True),
                ),
            ],
            options={
                "db_table": "rollup_cursor",
                "indexes": [
                    models.Index(
                        condition=models.Q(("seq__lt", models.F("head"))),
                        fields=["session"],
                        name="rollup_behind",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("generation", models.PositiveIntegerField(default=0)),
                (
                    "id",
                    models.CharField(
                        default=sessions_app.log.event.new_id,
                        max_length=36,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("done", "Done"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("trigger", models.CharField(max_length=16)),
                ("correlation_id", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "failures",
                    models.PositiveIntegerField(default=0, help_text="In a row, in its session."),
                ),
                (
                    "after_seq",
                    models.BigIntegerField(default=0, help_text="It answers input after this."),
                ),
                (
                    "wake_seq",
                    models.BigIntegerField(
                        default=0, help_text="It does not end before reading this."
                    ),
                ),
                (
                    "trigger_seq",
                    models.BigIntegerField(default=0, help_text="If unread, another run follows."),
                ),
                (
                    "depth",
                    models.PositiveIntegerField(
                        default=0, help_text="Agents in the chain that woke it."
                    ),
                ),
                (
                    "blocked_since",
                    models.DateTimeField(blank=True, help_text="Awaiting a summary.", null=True),
                ),
                ("cancelled_by", models.CharField(blank=True, max_length=200)),
                (
                    "open_request",
                    models.TextField(blank=True, help_text="A model call that is not logged yet."),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="agents_app.agent",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=sessions_app.log.event.new_id,
                        max_length=36,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("permission", "Permission"), ("outcome", "Outcome")],
                        max_length=16,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("denied", "Denied"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                            ("settled", "Settled"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("tool", models.CharField(max_length=64)),
                (
                    "request_seq",
                    models.BigIntegerField(
                        help_text="The event that holds the arguments and reason."
                    ),
                ),
                ("decision_seq", models.BigIntegerField(blank=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to="agents_app.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(default=0)),
                (
                    "estimated",
                    models.BooleanField(
                        db_default=False, default=False, help_text="Some call came without a count."
                    ),
                ),
                (
                    "alerted",
                    models.JSONField(
                        default=list, help_text="The levels that have had their alert."
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="agents_app.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("stored_definition", models.TextField(editable=False)),
                ("actor", models.CharField(max_length=200)),
                (
                    "from_file",
                    models.BooleanField(
                        help_text="It was applied on the server, not by a form or API."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="agents_app.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.CharField(db_index=True, max_length=128)),
                ("seq", models.BigIntegerField()),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="agents_app.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Waypoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("request_seq", models.BigIntegerField()),
                (
                    "mark",
                    models.CharField(
                        help_text="Of the request's history, or of it answered.", max_length=16
                    ),
                ),
                (
                    "exchange",
                    models.CharField(
                        help_text="Of a reply and its prompt.", max_length=16, null=True
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("failed", "Failed"), ("passed", "Passed")],
                        default="open",
                        max_length=8,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.BigIntegerField(help_text="The event that holds its text.")),
                (
                    "key",
                    models.CharField(
                        help_text="A digest of what makes two alerts the same.", max_length=64
                    ),
                ),
                ("count", models.PositiveIntegerField(default=1)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_raised_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("acknowledged_at", models.DateTimeField(blank=True, null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alerts",
                        to="agents_app.agent",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("acknowledged_at", None)),
                        fields=("agent", "key"),
                        name="one_open_alert",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["session", "created_at"], name="run_by_session"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at", None)),
                fields=("session",),
                name="one_run_at_a_time",
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["status", "created_at"], name="approval_inbox"),
        ),
        migrations.AddConstraint(
            model_name="spend",
            constraint=models.UniqueConstraint(fields=("agent", "day"), name="spend_per_day"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("agent", "number"), name="version_once"),
        ),
        migrations.AddConstraint(
            model_name="watch",
            constraint=models.UniqueConstraint(fields=("agent", "source"), name="watch_once"),
        ),
        migrations.AddIndex(
            model_name="waypoint",
            index=models.Index(fields=["mark", "state"], name="waypoint_by_mark"),
        ),
        migrations.AddIndex(
            model_name="waypoint",
            index=models.Index(fields=["session", "state"], name="waypoint_by_session"),
        ),
        migrations.AddIndex(
            model_name="waypoint",
            index=models.Index(fields=["session", "mark"], name="waypoint_attempts"),
        ),
        migrations.AddIndex(
            model_name="waypoint",
            index=models.Index(
                condition=models.Q(("exchange__isnull", False)),
                fields=["exchange", "session"],
                name="waypoint_by_exchange",
            ),
        ),
    ]
