"""People, their sign-in links, and API tokens. Secrets are stored as hashes."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.models import AbstractUser, Group
from django.db import models
from django.utils import timezone

ANSWERS_KEPT_FOR = timedelta(hours=24)


class Role(models.TextChoices):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"
    AGENT = "agent"


class User(AbstractUser):
    role = models.CharField(
        max_length=16,
        choices=[choice for choice in Role.choices if choice[0] != Role.AGENT],
        default=Role.VIEWER,
    )
    from_sso = models.BooleanField(default=False, help_text="Single sign-on added them.")

    @property
    def has_password(self) -> bool:
        return bool(self.password) and self.has_usable_password()

    def save(self, *args: Any, **options: Any) -> None:
        # The admin pages of other apps go by Django's own flags.
        self.is_staff = self.is_superuser = self.role == Role.ADMIN
        super().save(*args, **options)


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    secret_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    for_phone = models.BooleanField(default=False, help_text="It was shown as a QR code.")
    sign_in_ends_at = models.DateTimeField(null=True, help_text="None is the usual time.")


class Token(models.Model):
    name = models.CharField(max_length=64)
    role = models.CharField(max_length=16, choices=Role.choices)
    agent = models.CharField(max_length=64, blank=True)
    scopes = models.JSONField(default=list, help_text="Of memory, beyond its agent's and `shared`.")
    groups = models.ManyToManyField(Group, blank=True, related_name="tokens")
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(revoked_at=None), name="token_live_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class AnsweredRequest(models.Model):
    """The answer to a write that came with an idempotency key, kept for a retry."""

    token = models.ForeignKey(Token, models.CASCADE, null=True, db_index=False, related_name="+")
    """None for a page's post, whose key covers the person."""
    key = models.CharField(max_length=64)
    request = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(null=True, help_text="None while it is under way.")
    body = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["token", "key"], name="answered_once"),
            models.UniqueConstraint(
                fields=["key"], condition=models.Q(token=None), name="post_answered_once"
            ),
        ]

    @classmethod
    def forget_old(cls) -> None:
        cls.objects.filter(created_at__lt=timezone.now() - ANSWERS_KEPT_FOR).delete()
