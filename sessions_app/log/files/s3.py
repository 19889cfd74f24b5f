"""S3, with timeouts that make an outage an error within seconds. Needs the `s3` extra."""

from typing import Any

from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from storages.backends.s3 import S3Storage


class Bucket(S3Storage):
    def __init__(self, *, addressing_style: str = "auto", **options: Any) -> None:
        super().__init__(
            client_config=Config(
                connect_timeout=2,
                read_timeout=4,
                # Many compatible servers refuse boto3's checksums. Files have hashes of their own.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                retries={"mode": "standard", "total_max_attempts": 2},
                s3={"addressing_style": addressing_style},
            ),
            transfer_config=TransferConfig(
                use_threads=False,
                num_download_attempts=1,
                # The parts of an upload that a crash cuts short would stay, out of sight.
                multipart_threshold=2**32,
            ),
            # A guessed type would call a segment gzip-encoded, which some servers then decode.
            object_parameters={"ContentType": "application/octet-stream"},
            **options,
        )
