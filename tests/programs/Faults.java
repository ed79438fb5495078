import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;

/** Does what a JVM handles with SIGSEGV and SIGPIPE. */
public class Faults {
    static int[] nothing;

    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    public static void provoke() throws IOException {
        int caught = 0;
        for (int round = 0; round < 20; round++) {
            try {
                nothing[0]++;
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        System.out.print("null pointers " + caught);
        try {
            recurse(0);
        } catch (StackOverflowError expected) {
            System.out.print(", overflow");
        }
        Pipe pipe = Pipe.open();
        pipe.source().close();
        try {
            pipe.sink().write(ByteBuffer.allocate(1));
        } catch (IOException expected) {
            System.out.println(", broken pipe");
        }
    }
}
