<?php
// SPDX-License-Identifier: MIT
// usage: shop.php MODE [ARGUMENT...]. PHP whose stacks are known. Each mode is a function below.
namespace Shop;

function await_go()
{
    echo "ready\n";
    fgets(STDIN);
}

/** Prints its caller's stack, once, as PHP itself sees it. Returns for how many seconds to sleep. */
function tell()
{
    static $told = false;
    [, , $kind, $seconds] = $GLOBALS['argv'];
    if (!$told) {
        $told = true;
        $calls = debug_backtrace();
        $stack = [];
        // Each has the function that was called, and the place in its caller.
        foreach ($calls as $depth => $call) {
            if (isset($call['file']))
                $stack[] = [name_of($calls[$depth + 1] ?? [], $call['file']), $call['file'], $call['line']];
        }
        echo 'stack ', json_encode([$kind => array_reverse($stack)]), "\n";
    }
    return (int)$seconds;
}

function name_of($call, $file)
{
    $function = $call['function'] ?? 'require';
    if ($function == 'require')
        return basename($file);
    if (!isset($call['class']) || strpos($function, '{closure:') === 0)
        return $function;
    return strtok($call['class'], "\0") . '::' . (strstr($function, '{') ?: $function);
}

function wait()
{
    while (true)
        time_nanosleep(tell(), 20_000_000);
}

trait Waits
{
    function inherited() { wait(); }
}

class Order
{
    use Waits;

    function __call($name, $arguments) { $this->inherited(); }
    static function each() { array_map(function () { wait(); }, [1]); }
}

class RushOrder extends Order
{
}

function in_method() { (new RushOrder)->{'not code'}(); }
function in_callable() { \Closure::fromCallable([new RushOrder, strrev('edoc ton')])(); }
function in_closure() { Order::each(); }
function in_anonymous() { (new class { function größe() { wait(); } })->größe(); }
function in_fiber() { (new \Fiber(function () { wait(); }))->start(); }
function in_file() { require __DIR__ . '/shop_page.php'; }

function items()
{
    yield 1;
    wait();
}

function relay($depth)
{
    yield from $depth ? relay($depth - 1) : items();
}

function shelf() { yield from relay(2); }
function in_generator() { iterator_to_array(shelf()); }

function called_back() { wait(); }

function in_callback()
{
    $parser = xml_parser_create();
    xml_set_element_handler($parser, 'Shop\called_back', 'Shop\called_back');
    xml_parse($parser, '<cart/>', true);
}

function recurse($depth) { $depth ? recurse($depth - 1) : wait(); }
function in_deep() { recurse(600); }

/** Sleeps in that kind of call, for 20 ms more than so many seconds at a time. */
function kind($kind, $seconds) { ("Shop\\in_$kind")(); }

function cpu_seconds()
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function price($count)
{
    for ($sum = 0; $count--;)
        $sum = ($sum * 31 + $count) % 1_000_003; // the hot line
    return $sum;
}

function spin($seconds)
{
    for ($end = cpu_seconds() + $seconds; cpu_seconds() < $end;)
        price(20_000);
}

function wall_seconds() { return hrtime(true) / 1e9; }
function nap($seconds) { usleep((int)($seconds * 1e6)); }

class Cart
{
    function total($spend) { $spend(0.07); }
    function tax($spend) { $spend(0.03); }
}

/** Spends 70% of a second in one method and 30% in another, and prints the true share. */
function split($place)
{
    [$spend, $clock] = $place == 'on' ? ['Shop\spin', 'Shop\cpu_seconds'] : ['Shop\nap', 'Shop\wall_seconds'];
    $spent = ['total' => 0, 'tax' => 0];
    await_go();
    for ($round = 0; $round < 10; $round++) {
        foreach (array_keys($spent) as $method) {
            $start = $clock();
            (new Cart)->$method($spend);
            $spent[$method] += $clock() - $start;
        }
    }
    echo 'done ', $spent['total'] / array_sum($spent), "\n";
    fgets(STDIN);
}

function hot()
{
    echo "ready\n";
    while (true)
        price(100_000);
}

function take_order($pipe) { while (fread($pipe, 1)); }

function place_orders($pipe)
{
    for ($count = 0; $count < 20; $count++) {
        nap(0.005);
        fwrite($pipe, '.');
    }
}

function wake($fifo)
{
    if (pcntl_fork())
        exit(take_order(fopen($fifo, 'r')));
    $pipe = fopen($fifo, 'w');
    await_go();
    place_orders($pipe);
    await_go();
}

/** Claims to be a PHP of the year 2099. */
function future()
{
    $php = \FFI::cdef('struct { void *head[2]; unsigned int **modules; } module_registry;');
    $php->module_registry->modules[0][1] = 20990101;
    await_go();
}

("Shop\\$argv[1]")(...array_slice($argv, 2));
