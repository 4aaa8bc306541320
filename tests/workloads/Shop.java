// SPDX-License-Identifier: MIT
package com.shop;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.nio.channels.ServerSocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;

/** Java stacks with known answers. The first argument picks one of the cases in main(). */
public class Shop {
	static final BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
	static final int WARM_UP_CALLS = 20000;
	static final Semaphore warm = new Semaphore(0);
	static volatile long sink;

	interface Work {
		void run() throws Exception;
	}

	static Thread start(String name, Work work) {
		Thread thread = new Thread(() -> {
			try {
				work.run();
			} catch (Exception error) {
				throw new RuntimeException(error);
			}
		}, name);
		thread.start();
		return thread;
	}

	static void awaitGo() throws IOException {
		System.out.println("ready");
		if (input.readLine() == null)
			System.exit(0);
	}

	/** With -Xbatch, the calls of no length have had it compiled by the time that it naps. */
	static void warmThenNap(long millis, Napper napper) throws Exception {
		for (int call = 0; call < WARM_UP_CALLS; call++)
			napper.nap(0);
		warm.release();
		for (;;)
			napper.nap(millis);
	}

	interface Napper {
		void nap(long millis) throws Exception;
	}

	/** Never compiled, so that its callers' code does not depend on which way it goes. */
	static void nap(long millis) throws InterruptedException {
		if (millis > 0)
			Thread.sleep(millis);
	}

	static void interpreted(long millis) throws InterruptedException {
		warm.release();
		for (;;)
			nap(millis);
	}

	static void inlinedInner(long millis) throws InterruptedException {
		sink++;
		nap(millis);
	}

	static void inlinedOuter(long millis) throws InterruptedException {
		inlinedInner(millis);
		sink++;
	}

	static class Till {
		void ring() {
			sink++;
		}
	}

	/** Loading this voids the code that took Till for the only class of its kind. */
	static class OtherTill extends Till {
		void ring() {
			sink--;
		}
	}

	static void deoptimised(Till till, long millis) throws InterruptedException {
		inlinedInner(millis);
		till.ring();
	}

	static native void throughNative(long millis);

	static void calledBack(long millis) throws InterruptedException {
		interpreted(millis);
	}

	/** Prints its stack as Java sees it, once it naps. */
	static void tell(Thread thread) throws InterruptedException {
		StackTraceElement[] stack;
		List<String> frames = new ArrayList<>();

		warm.acquire();
		do {
			Thread.sleep(1);
			stack = thread.getStackTrace();
		} while (!stack[0].isNativeMethod() || !stack[0].getMethodName().startsWith("sleep"));
		for (StackTraceElement frame : stack) {
			String name = frame.getClassName();
			String folder = name.substring(0, name.lastIndexOf('.') + 1).replace('.', '/');

			if (!name.contains("$$Lambda"))
				frames.add(0, String.format("[\"%s.%s\", \"%s%s\", %s]", name,
					frame.getMethodName(), folder, frame.getFileName(),
					frame.isNativeMethod() ? null : frame.getLineNumber()));
		}
		System.out.printf("stack {\"%s\": %s}%n", thread.getName(), frames);
	}

	static void kinds(long millis) throws Exception {
		Till till = new Till();

		System.loadLibrary("shop_jni");
		tell(start("interpreted", () -> interpreted(millis)));
		tell(start("callback", () -> throughNative(millis)));
		tell(start("inlined", () -> warmThenNap(millis, Shop::inlinedOuter)));
		tell(start("deoptimised", () -> warmThenNap(millis, length -> deoptimised(till, length))));
		Class.forName("com.shop.Shop$OtherTill");
		awaitGo();
	}

	static void recurse(int depth) throws InterruptedException {
		if (depth == 0) {
			System.out.println("ready");
			interpreted(10);
		}
		recurse(depth - 1);
	}

	static void split(boolean onCpu) throws Exception {
		LongSupplier clock = onCpu ? ManagementFactory.getThreadMXBean()::getCurrentThreadCpuTime
					   : System::nanoTime;
		Cart cart = new Cart(onCpu, clock);
		long[] spent = new long[2];

		for (int call = 0; call < WARM_UP_CALLS; call++)
			sink += Cart.spin(10);
		awaitGo();
		for (int round = 0; round < 10; round++) {
			long start = clock.getAsLong();
			cart.total();
			long middle = clock.getAsLong();
			cart.tax();
			spent[0] += middle - start;
			spent[1] += clock.getAsLong() - middle;
		}
		System.out.print("done ");
		System.out.println((double) spent[0] / (spent[0] + spent[1]));
		input.readLine();
	}

	interface Item {
		long price(long seed);
	}

	static long middle(Item[] items, int turn) {
		return items[turn % items.length].price(turn) + 1;
	}

	static long outer(Item[] items, int turn) {
		return middle(items, turn) + 1;
	}

	/** With no inlining, this is mostly prologues, epilogues, stubs and adapters. */
	static void calls() {
		long[] from = new long[64], to = new long[64];
		Item[] items = { seed -> seed + 1, seed -> seed * 3, seed -> System.nanoTime(), seed -> {
			System.arraycopy(from, 0, to, 0, 32 + (int) seed % 32);
			return 0;
		} };

		for (int turn = 0; ; turn = (turn + 1) % WARM_UP_CALLS) {
			if (sink == 0 && turn == WARM_UP_CALLS - 1) {
				sink = 1;
				System.out.println("ready");
			}
			from[0] += outer(items, turn);
		}
	}

	/** The two classes have one shape, so each is loaded and compiled to where the last was. */
	public static class First {
		public static void work(long millis) throws InterruptedException {
			Thread.sleep(millis);
		}
	}

	public static class Other {
		public static void work(long millis) throws InterruptedException {
			Thread.sleep(millis);
		}
	}

	static void loadAndWork(String name) throws Exception {
		URL[] path = { Shop.class.getProtectionDomain().getCodeSource().getLocation() };

		try (URLClassLoader loader = new URLClassLoader(path, null)) {
			loader.loadClass(name).getMethod("work", long.class).invoke(null, 5);
			awaitGo();
			loader.loadClass(name).getMethod("work", long.class).invoke(null, 5);
		}
	}

	static void runFirst() throws Exception {
		loadAndWork("com.shop.Shop$First");
	}

	static void runOther() throws Exception {
		loadAndWork("com.shop.Shop$Other");
	}

	static void reuse() throws Exception {
		awaitGo();
		for (;;) {
			runFirst();
			System.gc();
			runOther();
			System.gc();
		}
	}

	static void garbage() throws Exception {
		awaitGo();
		for (int call = 0; call < WARM_UP_CALLS; call++)
			sink += Cart.spin(10);
		System.gc();
		awaitGo();
	}

	static void takeOrder(Pipe pipe) throws IOException {
		for (;;)
			pipe.source().read(ByteBuffer.allocate(1));
	}

	static void placeOrders(Pipe pipe) throws Exception {
		for (int order = 0; order < 10; order++) {
			Thread.sleep(10);
			pipe.sink().write(ByteBuffer.allocate(1));
		}
	}

	static void wake() throws Exception {
		Pipe pipe = Pipe.open();

		start("taker", () -> takeOrder(pipe));
		for (;;) {
			awaitGo();
			placeOrders(pipe);
		}
	}

	static final Object stock = new Object();
	static final ReentrantLock ledger = new ReentrantLock();

	static void reserve() throws InterruptedException {
		synchronized (stock) {
			Thread.sleep(5);
		}
	}

	static void book() throws InterruptedException {
		ledger.lock();
		try {
			Thread.sleep(5);
		} finally {
			ledger.unlock();
		}
	}

	static void awaitWork(BlockingQueue<Work> queue) throws Exception {
		queue.take();
	}

	static void awaitNotice(Object board) throws InterruptedException {
		synchronized (board) {
			board.wait();
		}
	}

	/** All but one of its callers wait for a lock. */
	static void awaitConnection(ServerSocketChannel listener) throws IOException {
		listener.accept();
	}

	/** Four threads do the work without end, beside more that are idle in Java's usual ways. */
	static void contend(Work work) throws IOException {
		ServerSocketChannel listener = ServerSocketChannel.open()
			.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));

		for (int i = 0; i < 4; i++) {
			start("idle", () -> awaitConnection(listener));
			start("idle", () -> awaitWork(new ArrayBlockingQueue<>(1)));
			start("idle", () -> awaitNotice(new Object()));
			start("worker", () -> {
				for (;;)
					work.run();
			});
		}
		awaitGo();
	}

	public static void main(String[] args) throws Exception {
		switch (args[0]) {
		case "kinds": kinds(Long.parseLong(args[1])); break;
		case "deep": recurse(Integer.parseInt(args[1])); break;
		case "split": split(args[1].equals("on")); break;
		case "calls": calls(); break;
		case "reuse": reuse(); break;
		case "garbage": garbage(); break;
		case "wake": wake(); break;
		case "synchronized": contend(Shop::reserve); break;
		case "reentrant": contend(Shop::book); break;
		case "idle": contend(() -> nap(5)); break;
		default: throw new IllegalArgumentException(args[0]);
		}
	}
}

class Cart {
	private final boolean onCpu;
	private final LongSupplier clock;

	Cart(boolean onCpu, LongSupplier clock) {
		this.onCpu = onCpu;
		this.clock = clock;
	}

	static long spin(int turns) {
		long sum = 0;

		for (long turn = 0; turn < turns; turn++)
			sum += turn % 7;
		return sum;
	}

	private void spend(long millis) throws InterruptedException {
		if (!onCpu)
			Thread.sleep(millis);
		for (long end = clock.getAsLong() + millis * 1000000; onCpu && clock.getAsLong() < end; )
			Shop.sink += spin(100000);
	}

	void total() throws InterruptedException {
		spend(70);
	}

	void tax() throws InterruptedException {
		spend(30);
	}
}
