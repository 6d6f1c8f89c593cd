"""A Spark data source. It needs Spark 4 and pyarrow, and this package on every worker.

gzstore.spark.register(spark)
rows = spark.read.format("gzstore").load("pages")
rows.write.format("gzstore").mode("append").save("out")
"""

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, DataSourceWriter
from pyspark.sql.types import StructType

from ._options import Options
from ._read import StoreReader, table_schema
from ._write import StoreWriter

__all__ = ["register"]


class _Source(DataSource):
    cores: int

    @classmethod
    def name(cls) -> str:
        return "gzstore"

    def schema(self) -> StructType:
        return table_schema(Options(self.options))

    def reader(self, schema: StructType) -> DataSourceReader:
        return StoreReader(Options(self.options), schema, self.cores)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceWriter:
        return StoreWriter(Options(self.options), schema, overwrite)


def register(spark: SparkSession) -> None:
    """Makes the format "gzstore" known to a session."""
    # A scan is planned in a process that cannot ask the session. Spark Connect does not tell at all.
    context = getattr(spark, "sparkContext", None)

    class Source(_Source):
        cores = context.defaultParallelism if context else 8

    spark.dataSource.register(Source)
