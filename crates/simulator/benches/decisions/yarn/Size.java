/** Thousandths of a CPU, MiB, and thousandths of a GPU. */
record Size(long cpu, long memory, long gpu) {
    static final Size NONE = new Size(0, 0, 0);

    static Size parse(String[] words, int from) {
        return new Size(
                Long.parseLong(words[from]),
                Long.parseLong(words[from + 1]),
                Long.parseLong(words[from + 2]));
    }

    Size plus(Size other) {
        return new Size(cpu + other.cpu, memory + other.memory, gpu + other.gpu);
    }

    Size minus(Size other) {
        return new Size(cpu - other.cpu, memory - other.memory, gpu - other.gpu);
    }

    boolean fits(Size room) {
        return gpu <= room.gpu && cpu <= room.cpu && memory <= room.memory;
    }
}
