-- SPDX-License-Identifier: MIT
CREATE TABLE products (id integer PRIMARY KEY, name text, sold integer DEFAULT 0);
INSERT INTO products SELECT n, 'product ' || n FROM generate_series(1, 1000) n;
CREATE TABLE orders (id integer PRIMARY KEY, email text);
INSERT INTO orders SELECT n, md5(n::text) || '@example.com' FROM generate_series(1, 80000) n;
VACUUM ANALYZE;
