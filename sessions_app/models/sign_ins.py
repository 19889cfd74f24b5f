"""Failed sign-ins, counted here so that every process throttles alike, and single sign-on."""

from django.db import models
from django.utils import timezone


class SignInFailures(models.Model):
    """The failures from one network, or for one name. The row goes when its period is over."""

    network = models.CharField(max_length=64, unique=True)
    count = models.PositiveIntegerField(default=0)
    since = models.DateTimeField(default=timezone.now, db_index=True)
    audited = models.BooleanField(default=False)


class SingleSignOn(models.Model):
    """The OpenID Connect provider, and whom it may let in. There is at most one row."""

    label = models.CharField(max_length=40)
    issuer = models.CharField(max_length=500)
    client_id = models.CharField(max_length=500)
    encrypted_secret = models.TextField(blank=True)
    scopes = models.JSONField(default=list)
    groups_claim = models.CharField(max_length=200)
    admins = models.JSONField(default=list)
    operators = models.JSONField(default=list)
    viewers = models.JSONField(default=list)
