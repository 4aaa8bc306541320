// SPDX-License-Identifier: MIT
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** java Rates PORT [refresh|history]: exchange rates on Jetty, with a task in the background. */
public class Rates extends AbstractHandler {
    private final Map<String, Double> rates = new HashMap<>(Map.of("EUR", 1.1));
    private final Map<Integer, String> history = new HashMap<>();

    private double lookUp(String currency) {
        synchronized (rates) {
            return rates.get(currency);
        }
    }

    private static double askTheBank() {
        try {
            Thread.sleep(300);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        return 1 + Math.random();
    }

    private void refreshRates() {
        synchronized (rates) {
            rates.put("EUR", askTheBank());
        }
    }

    private void loadHistory() {
        for (int minute = 0; minute < 1_200_000; minute++)
            history.put(minute, Integer.toString(minute));
    }

    private void trimHistory() {
        history.remove(history.size() - 1);
        System.gc();
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request,
                       HttpServletResponse response) throws IOException {
        response.getWriter().println(lookUp("EUR"));
        base.setHandled(true);
    }

    private static void repeat(Runnable task) {
        Executors.newSingleThreadScheduledExecutor()
            .scheduleWithFixedDelay(task, 0, 900, TimeUnit.MILLISECONDS);
    }

    public static void main(String[] args) throws Exception {
        Rates service = new Rates();
        String task = args.length > 1 ? args[1] : "";
        if (task.equals("refresh")) {
            repeat(service::refreshRates);
        } else if (task.equals("history")) {
            service.loadHistory();
            repeat(service::trimHistory);
        }
        Server server = new Server(Integer.parseInt(args[0]));
        server.setHandler(service);
        server.start();
    }
}
