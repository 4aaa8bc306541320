<?php
// SPDX-License-Identifier: MIT

function wait_for_export(): string
{
    usleep(300000);
    return "exported";
}

function show_dashboard(): string
{
    session_id("editor");
    session_start();
    return isset($_GET["export"]) ? wait_for_export() : "dashboard";
}

function show_offers(): string
{
    return file_get_contents("http://127.0.0.1:8001/stock");
}

echo match ($_GET["page"] ?? "") {
    "dashboard" => show_dashboard(),
    "offers" => show_offers(),
    default => "Hello, world.",
};
