"""Environment variables under which boto3 can find no account."""

import os

CLOSED_PORT = "http://127.0.0.1:9"


def without_aws(endpoint: str = CLOSED_PORT) -> dict[str, str]:
    """This process's variables, with dummy credentials for its AWS settings. A request goes only to the endpoint."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    return others | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
