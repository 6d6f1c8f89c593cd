import java.io.*;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.mapred.*;

/**
 * Runs jobs through Hadoop's own classes, choosing codecs by extension. One job on each line of
 * standard input, with tabs between the fields:
 *
 * <pre>
 * compress    PLAIN  COMPRESSED  BYTES_PER_WRITE
 * decompress  COMPRESSED  PLAIN
 * split       COMPRESSED  START  END      prints the number of lines in that range
 * </pre>
 */
public class Hadoop {
    public static void main(String[] arguments) throws IOException {
        Configuration settings = new Configuration();
        // Hadoop has no LZO, and its zstd needs a native library, so aircompressor's codecs stand in.
        settings.set("io.compression.codecs",
            "io.airlift.compress.lzo.LzoCodec,io.airlift.compress.lzo.LzopCodec,io.airlift.compress.zstd.ZstdCodec");
        CompressionCodecFactory factory = new CompressionCodecFactory(settings);
        for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            String[] job = line.split("\t");
            switch (job[0]) {
                case "compress" -> compress(factory.getCodec(new Path(job[2])), job[1], job[2], Integer.parseInt(job[3]));
                case "decompress" -> decompress(factory.getCodec(new Path(job[1])), job[1], job[2]);
                case "split" -> System.out.println(countLines(settings, job[1], Long.parseLong(job[2]), Long.parseLong(job[3])));
                default -> throw new IllegalArgumentException(line);
            }
        }
    }

    static void compress(CompressionCodec codec, String from, String to, int bytesPerWrite) throws IOException {
        try (InputStream plain = new FileInputStream(from); OutputStream stream = codec.createOutputStream(new FileOutputStream(to))) {
            for (byte[] piece; (piece = plain.readNBytes(bytesPerWrite)).length > 0; ) {
                stream.write(piece);
            }
        }
    }

    static void decompress(CompressionCodec codec, String from, String to) throws IOException {
        try (InputStream stream = codec.createInputStream(new FileInputStream(from))) {
            Files.copy(stream, new File(to).toPath());
        }
    }

    static int countLines(Configuration settings, String file, long start, long end) throws IOException {
        try (LineRecordReader reader = new LineRecordReader(settings, new FileSplit(new Path(file), start, end - start, new String[0]))) {
            int count = 0;
            while (reader.next(new LongWritable(), new Text())) {
                count++;
            }
            return count;
        }
    }
}
