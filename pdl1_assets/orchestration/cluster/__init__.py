"""Runs on many machines, through Celery and Redis. PDL1_REDIS_URL switches it on."""
