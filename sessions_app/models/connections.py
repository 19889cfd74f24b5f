"""The language models that the console can call."""

from django.db import models


class ModelConnection(models.Model):
    name = models.CharField(max_length=64, unique=True)
    spec = models.TextField(help_text="A `ModelSpec`, as JSON.")
    encrypted_key = models.TextField(blank=True, editable=False)
    reported_window = models.PositiveIntegerField(
        null=True, blank=True, help_text="The window that the server named in an overflow error."
    )

    def __str__(self) -> str:
        return self.name
