from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("harness_site", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="redaction",
            name="revisions",
            field=models.JSONField(
                default=list, help_text="Earlier wordings of memories that stay."
            ),
        ),
    ]
