import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_from_runs(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    run = apps.get_model("agents_app", "Run").objects.filter(pk=models.OuterRef("run_id"))
    apps.get_model("agents_app", "Approval").objects.using(editor.connection.alias).update(
        agent_id=models.Subquery(run.values("agent_id")),
        session_id=models.Subquery(run.values("session_id")),
    )
    if editor.connection.vendor == "postgresql":
        # A table cannot be altered while checks of its foreign keys are pending.
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


def key(to: str, related_name: str = "+", *, null: bool = False) -> models.ForeignKey:
    return models.ForeignKey(
        to, django.db.models.deletion.PROTECT, null=null, related_name=related_name
    )


class Migration(migrations.Migration):
    dependencies = [("agents_app", "0001_initial")]

    operations = [
        migrations.AddField("approval", "agent", key("agents_app.agent", null=True)),
        migrations.AddField("approval", "session", key("sessions_app.session", null=True)),
        migrations.RunPython(copy_from_runs, migrations.RunPython.noop),
        migrations.AlterField("approval", "agent", key("agents_app.agent")),
        migrations.AlterField("approval", "session", key("sessions_app.session")),
        migrations.AlterField("approval", "run", key("agents_app.run", "approvals", null=True)),
    ]
