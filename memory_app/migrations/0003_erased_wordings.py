from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memory_app", "0002_word_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="sighting",
            name="erased_at",
            field=models.BigIntegerField(null=True),
        ),
    ]
