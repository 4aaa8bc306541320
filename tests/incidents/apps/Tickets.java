// SPDX-License-Identifier: MIT
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.URL;
import java.util.concurrent.Executors;

/** java Tickets PORT THREADS: on the JDK's own server, which hands requests to a pool. */
public class Tickets {
    private static void reserveSeat(HttpExchange exchange) throws IOException {
        try (exchange; InputStream stock = new URL("http://127.0.0.1:8001/stock").openStream()) {
            exchange.sendResponseHeaders(stock.readAllBytes().length > 0 ? 200 : 409, -1);
        }
    }

    public static void main(String[] args) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(Integer.parseInt(args[0])), 0);
        server.createContext("/reserve", Tickets::reserveSeat);
        server.setExecutor(Executors.newFixedThreadPool(Integer.parseInt(args[1])));
        server.start();
    }
}
