"""What lies in storage beside the database. No file is deleted unless a row here names it."""

from django.db import models


class Segment(models.Model):
    """Some of one session's payloads, in a file of the archive. Short sessions share a file."""

    session = models.ForeignKey("Session", models.PROTECT, related_name="+")
    first_seq = models.BigIntegerField()
    last_seq = models.BigIntegerField()
    name = models.CharField(max_length=200)
    sha256 = models.CharField(max_length=64)
    size = models.BigIntegerField()
    stale = models.BooleanField(default=False, help_text="The file holds a redacted payload.")

    class Meta:
        indexes = [models.Index(fields=["name"], name="segment_by_file")]


class Blob(models.Model):
    """Where a blob is. Its row is the lock that an append and a removal take turns on."""

    sha256 = models.CharField(max_length=64, primary_key=True)
    # Counts removals from blob storage. It is part of the file's name, so that a deletion which
    # is carried out late cannot hit a new copy.
    generation = models.PositiveIntegerField(default=0)
    removed = models.BooleanField(default=False)
    archived_as = models.CharField(max_length=200, blank=True)


class Leftover(models.Model):
    """A file that may exist, and that nothing refers to: not yet, or not any more."""

    store = models.CharField(max_length=16)
    name = models.CharField(max_length=200)
    condemned = models.BooleanField(default=True, help_text="Otherwise it is being written.")
