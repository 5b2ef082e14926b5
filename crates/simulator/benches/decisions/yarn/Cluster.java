import java.io.BufferedReader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** The head of a workload's file, whose format is in workload.rs. */
record Cluster(List<Size> nodes, List<Leaf> leaves, List<Size> shapes) {
    record Leaf(String parent, String name, Size guarantee, Size limit) {
        String path() {
            return "root." + parent + "." + name;
        }
    }

    static Cluster read(BufferedReader input) throws IOException {
        var cluster = new Cluster(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
        for (String line; !(line = input.readLine()).equals("events"); ) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "node" -> cluster.nodes.add(Size.parse(words, 1));
                case "shape" -> cluster.shapes.add(Size.parse(words, 1));
                case "queue" -> cluster.leaves.add(
                        new Leaf(words[1], words[2], Size.parse(words, 3), Size.parse(words, 6)));
                default -> throw new IOException("not a workload's line: " + line);
            }
        }
        return cluster;
    }
}
