import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.resource.ResourceDiscoveryPlugin;
import org.apache.spark.resource.ResourceInformation;
import org.apache.spark.resource.ResourceRequest;

/** Writes the address of a task's GPU into the file that its argument names. */
public class SparkProbe {
  public static void main(String[] arguments) throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      String address =
          spark
              .parallelize(List.of(0), 1)
              .map(part -> TaskContext.get().resourcesJMap().get("gpu").addresses()[0])
              .first();
      Files.writeString(Path.of(arguments[0]), address);
    }
  }

  public static class Plugin implements ResourceDiscoveryPlugin {
    @Override
    public Optional<ResourceInformation> discoverResource(ResourceRequest asked, SparkConf conf) {
      return Optional.of(new ResourceInformation("gpu", new String[] {"by-plugin"}));
    }
  }
}
