"""Failed sign-ins, counted in the database so that every process throttles alike."""

from django.db import models
from django.utils import timezone


class SignInFailures(models.Model):
    """The failures from one network since the first. The row goes when its period is over."""

    network = models.CharField(max_length=64, unique=True)
    count = models.PositiveIntegerField(default=0)
    since = models.DateTimeField(default=timezone.now, db_index=True)
    audited = models.BooleanField(default=False)
