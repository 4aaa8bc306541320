# SPDX-License-Identifier: MIT
# A web application for puma, with one handler that waits and one that computes.
require "erb"

class Shop
  PAGE = ERB.new("<% prices.each do |price| %><%= ERB::Util.h(price) %> <% end %>")
  PAGE.def_method(self, "render(prices)", "catalog.erb")

  def ask_bank = sleep(0.02)

  def checkout
    ask_bank
    "paid"
  end

  def catalog = render((1..2000).map { |number| number * 7919 % 1000 }.sort)

  def call(env)
    [200, { "content-type" => "text/plain" }, [env["PATH_INFO"] == "/checkout" ? checkout : catalog]]
  end
end

run Shop.new
