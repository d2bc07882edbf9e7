import os

from hypothesis import HealthCheck, settings

from agentcore_repro.fake.environment import without_aws

# No test may find a real account, and a request that slips past the fake stays on loopback.
variables = without_aws()
os.environ.clear()
os.environ.update(variables)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
