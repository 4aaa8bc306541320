// SPDX-License-Identifier: MIT
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** java Ledger PORT: on the JDK's own server. Each request computes with one monitor held. */
public class Ledger {
    private static long balance = 1;

    private static synchronized void auditBooks() {
        for (int i = 0; i < 15_000_000; i++)
            balance = balance * 31 + (balance >>> 7);
    }

    private static void post(HttpExchange exchange) throws IOException {
        try (exchange) {
            auditBooks();
            exchange.sendResponseHeaders(200, -1);
        }
    }

    public static void main(String[] args) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(Integer.parseInt(args[0])), 0);
        server.createContext("/post", Ledger::post);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }
}
