"""What the MCP SDK keeps for OAuth: tokens, client registrations, and sign-ins under way."""

from django.db import models


class OAuthValue(models.Model):
    key = models.CharField(primary_key=True, max_length=128)
    encrypted_value = models.TextField(editable=False)
    expires_at = models.DateTimeField(null=True)
