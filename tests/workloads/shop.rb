# SPDX-License-Identifier: MIT
# usage: shop.rb MODE [ARGUMENT]. Ruby whose stacks are known. Each mode is a method below.
$stdout.sync = true
$told = {}

def await_go
  puts "ready"
  $stdin.gets
end

# Prints its caller's stack, once, as Ruby itself sees it. Returns how long to sleep.
def tell(kind)
  $told[kind] ||= begin
    stack = caller_locations.reverse.map { |at| %(["#{at.label}", "#{at.path}", #{at.lineno}]) }
    $stdout.write(%(stack {"#{kind}": [#{stack.join(", ")}]}\n))
  end
  $nap_seconds
end

def wait(kind)
  sleep(tell(kind)) while true
end

module Shop
  module Priced
    def größe
      "12 kg" =~ /\d+/ # the match takes the place of the method's entry
      wait("module")
    end
  end

  class Order
    include Priced

    def self.place = new.pack

    def pack
      { box: 1 }.each_pair do
        (1..2).each { wait("block") }
      end
    end
  end
end

def in_module = Shop::Order.new.größe
def in_block = Shop::Order.place
def in_anonymous = Class.new { def nameless = wait("anonymous") }.new.nameless
def called_back = wait("callback")

def in_callback
  require "fiddle"
  native = Fiddle.dlopen(File.join(__dir__, "libcall_back.so"))["native_outer"]
  callback = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_VOID, []) { called_back }
  Fiddle::Function.new(native, [Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOID).call(callback)
end

# Lines are indexed in one way near the start of a method, and in another further on.
eval("def in_long\n#{"[$told].size\n" * 400}wait('long')\nend", binding, "long.rb", 1)

# A thread for each kind of call, which sleeps in it for that long at a time.
def kinds(seconds, *kinds)
  $nap_seconds = Float(seconds)
  Thread.abort_on_exception = true
  kinds.each { |kind| Thread.new { __send__("in_#{kind}") } }
  wait("main")
end

def price(count)
  sum = 0
  sum = (sum * 31 + count) % 1_000_003 while (count -= 1) > 0
  sum
end

def cpu_seconds = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
def wall_seconds = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def spin(seconds)
  finish = cpu_seconds + seconds
  (1..20).each { price(200) } while cpu_seconds < finish
end

class Cart
  def total(spend) = spend.call(0.07)
  def tax(spend) = spend.call(0.03)
end

# Spends 70% of a second in one method and 30% in another, and prints the true share.
def split(place)
  spend, clock = (place == "on" ? %i[spin cpu_seconds] : %i[sleep wall_seconds]).map { method(_1) }
  spent = { total: 0, tax: 0 }
  await_go
  10.times do
    spent.each_key do |name|
      start = clock.call
      Cart.new.public_send(name, spend)
      spent[name] += clock.call - start
    end
  end
  puts "done #{spent[:total] / spent.values.sum}"
  $stdin.gets
end

def hot
  puts "ready"
  price(100_000) while true
end

def take_order(pipe)
  nil while pipe.sysread(1)
end

def place_orders(pipe)
  20.times do
    sleep(0.005)
    pipe.syswrite(".")
  end
end

def wake
  out, into = IO.pipe
  Thread.new { take_order(out) }
  await_go
  place_orders(into)
  await_go
end

def define(name) = Class.new.tap { _1.class_eval("def #{name} = sleep(0.002)") }

# Runs 20 methods and frees them. Others, which never run, take their addresses.
def reuse
  await_go
  20.times { define("real_one").new.real_one }
  GC.start
  $impostors = Array.new(5000) { define("impostor") }
  puts "reused"
  $stdin.gets
end

def recurse(depth) = depth.zero? ? wait("deep") : recurse(depth - 1)
def in_deep = recurse(600)

# Claims to be Ruby 99.
def future
  require "fiddle"
  version = Fiddle::Handle::DEFAULT["ruby_api_version"]
  File.open("/proc/self/mem", "r+b") { |memory| memory.pwrite([99].pack("l"), version) }
  await_go
end

__send__(*ARGV)
