import local_s3
import pytest
from pyspark.sql import SparkSession

import gzstore.spark


@pytest.fixture(scope="session")
def spark():
    # Two cores, and two attempts at each task.
    settings = {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "ui.enabled": "false"}
    builder = SparkSession.builder.master("local[2,2]")
    session = builder.config(map={f"spark.{name}": value for name, value in settings.items()}).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    gzstore.spark.register(session)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def s3():
    with local_s3.serve() as server:
        yield server
