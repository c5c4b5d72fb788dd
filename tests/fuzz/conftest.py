from hypothesis import HealthCheck, settings

# The same examples at each run, so that a failure is never a matter of luck.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
