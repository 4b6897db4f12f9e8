"""The Dagster instance, its runs, and the processes that execute them."""

import warnings

# Checks on partitioned assets are a preview feature. No score relies on it: check results are in Postgres.
warnings.filterwarnings("ignore", message=".* is currently in preview")
# Dagster passes this beta parameter itself when it copies a sensor that has resources.
warnings.filterwarnings("ignore", message="Parameter `owners` of initializer `SensorDefinition")
