<?php
// SPDX-License-Identifier: MIT
// A web application for php-fpm, with one handler that waits and one that computes.

class Shop
{
    function ask_bank() { usleep(20_000); }

    function checkout()
    {
        $this->ask_bank();
        return 'paid';
    }

    function catalog()
    {
        $prices = array_map(fn($number) => $number * 7919 % 1000, range(0, 5000));
        usort($prices, fn($one, $other) => $one <=> $other);
        return implode(' ', array_map('htmlspecialchars', array_slice($prices, 0, 500)));
    }
}

// As in frameworks, a request passes through closures that end with it.
$handler = fn($path) => (new Shop)->{$path == '/checkout' ? 'checkout' : 'catalog'}();
$with_headers = function ($path) use ($handler) {
    header('Content-Type: text/plain');
    return $handler($path);
};
echo $with_headers($_SERVER['REQUEST_URI']);
