from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("sessions_app", "0003_search_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("roles", models.JSONField(help_text="Of `web`, `beat` and the names of queues.")),
                ("host", models.CharField(max_length=255)),
                ("pid", models.PositiveIntegerField()),
                (
                    "connections",
                    models.PositiveIntegerField(help_text="How many it may open to the database."),
                ),
                ("marks", models.JSONField(help_text="Of its secret key and its stores.")),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Redaction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actor", models.CharField(max_length=200)),
                ("reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "problem",
                    models.TextField(blank=True, help_text="What keeps it from finishing."),
                ),
                (
                    "events",
                    models.JSONField(default=list, help_text="Each a session's key and a `seq`."),
                ),
                ("memories", models.JSONField(default=list)),
                ("forgets", models.BooleanField(default=False)),
                (
                    "scope",
                    models.CharField(
                        blank=True, help_text="The user's, until it is gone.", max_length=140
                    ),
                ),
                (
                    "review",
                    models.JSONField(
                        default=list, help_text="The leads that a person should look at."
                    ),
                ),
                ("has_more_leads", models.BooleanField(default=False)),
                (
                    "sessions",
                    models.ManyToManyField(
                        help_text="Erased whole.", related_name="+", to="sessions_app.session"
                    ),
                ),
            ],
        ),
    ]
