"""Short calls on one session of a fake, through a real boto3 client."""

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from agentcore_repro.fake import FakeMemory

NO_RETRIES = Config(retries={"total_max_attempts": 1})


def equals(key, value):
    return {"left": {"metadataKey": key}, "operator": "EQUALS_TO", "right": {"metadataValue": {"stringValue": value}}}


def said(text):
    return {"conversational": {"role": "USER", "content": {"text": text}}}


def blobs(events):
    return [event["payload"][0]["blob"] for event in events]


def refusal(call, *args, **kwargs):
    """The status, code and message that a call fails with."""
    with pytest.raises(ClientError) as caught:
        call(*args, **kwargs)
    response = caught.value.response
    return response["ResponseMetadata"]["HTTPStatusCode"], response["Error"]["Code"], response["Error"]["Message"]


class Caller:
    def __init__(self, *faults, seed=0, config=NO_RETRIES):
        self.fake = FakeMemory(*faults, seed=seed)
        self.client = self.fake.boto_session().client("bedrock-agentcore", config=config)
        self.ids = {"memoryId": self.fake.memory_id, "actorId": "org/ann:1", "sessionId": "s"}
        self.time = 1_700_000_000

    def write(self, blob="x", marker=None, **params):
        self.time += 1
        defaults = {"eventTimestamp": self.time, "payload": [{"blob": blob}]}
        if marker:
            defaults["metadata"] = {"stateType": {"stringValue": marker}}
        return self.client.create_event(**self.ids | defaults | params)["event"]

    def page(self, **params):
        return self.client.list_events(**self.ids | params)

    def all(self, **params):
        pages = self.client.get_paginator("list_events").paginate(**self.ids | params)
        return [event for page in pages for event in page["events"]]

    def markers(self, kind, **params):
        return blobs(self.all(filter={"eventMetadata": [equals("stateType", kind)]}, **params))

    def delete(self, event):
        return self.client.delete_event(**self.ids, eventId=event["eventId"])
