// SPDX-License-Identifier: MIT
package com.shop;

import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.util.descriptor.web.FilterDef;
import org.apache.tomcat.util.descriptor.web.FilterMap;

/** Stock Tomcat, with one page that computes and one that waits. Takes a port and a folder. */
public class ShopWeb extends HttpServlet {
	/** As many as a framework's security adds, for stacks of a real depth. */
	static final int FILTERS = 40;
	static final Pattern DIGITS = Pattern.compile("[0-9]+");

	static String catalog() {
		List<String> items = IntStream.range(0, 2000)
			.mapToObj(item -> String.format("item-%d", item * 7919 % 2000))
			.sorted(Comparator.reverseOrder()).collect(Collectors.toList());
		Map<String, BigDecimal> prices = new TreeMap<>();

		for (String item : items)
			prices.merge(DIGITS.matcher(item).replaceAll(digits -> digits.group().substring(1)),
				     BigDecimal.valueOf(item.hashCode(), 2), BigDecimal::add);
		return prices.toString();
	}

	static String askBank() {
		try {
			Thread.sleep(20);
		} catch (InterruptedException error) {
			return "declined";
		}
		return "paid";
	}

	@Override
	protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
		response.getWriter().println(request.getRequestURI().equals("/checkout") ? askBank() : catalog());
	}

	static void addFilter(Context context, String name) {
		Filter filter = (request, response, chain) -> chain.doFilter(request, response);
		FilterDef definition = new FilterDef();
		FilterMap mapping = new FilterMap();

		definition.setFilterName(name);
		definition.setFilter(filter);
		context.addFilterDef(definition);
		mapping.setFilterName(name);
		mapping.addURLPattern("/*");
		context.addFilterMap(mapping);
	}

	public static void main(String[] args) throws Exception {
		Tomcat tomcat = new Tomcat();

		tomcat.setPort(Integer.parseInt(args[0]));
		tomcat.setBaseDir(args[1]);
		tomcat.getConnector().setProperty("address", "127.0.0.1");
		Context context = tomcat.addContext("", null);
		Tomcat.addServlet(context, "shop", new ShopWeb()).addMapping("/*");
		for (int i = 0; i < FILTERS; i++)
			addFilter(context, "filter" + i);
		tomcat.start();
		System.out.println("ready");
		tomcat.getServer().await();
	}
}
