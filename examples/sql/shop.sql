-- A made-up shop. The rows are model-written.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT, age INTEGER, tier INTEGER, email TEXT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, category TEXT, price REAL, stock INTEGER);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER REFERENCES customers,
  product_id INTEGER REFERENCES products,
  quantity INTEGER,
  status TEXT,
  year INTEGER
);

INSERT INTO customers (name, city, age, tier, email) VALUES
  ('Alice', 'Paris', 34, 3, 'alice@example.com'), ('Bruno', 'Lisbon', 52, 1, NULL),
  ('Chen', 'Berlin', 27, 2, 'chen@example.com'), ('Dara', 'Paris', 45, 1, 'dara@example.com'),
  ('Elif', 'Berlin', 68, 3, NULL), ('Femi', 'Oslo', 23, 1, 'femi@example.com'),
  ('Greta', 'Paris', 71, 2, 'greta@example.com'), ('Hugo', 'Lisbon', 39, 2, 'hugo@example.com'),
  ('Ines', 'Berlin', 19, 1, NULL), ('Jonas', 'Paris', 58, 3, 'jonas@example.com'),
  ('Carla', 'Oslo', 31, 1, 'carla@example.com'), ('Amir', 'Berlin', 63, 1, 'amir@example.com'),
  ('Mila', 'Paris', 29, 2, NULL), ('Noor', 'Lisbon', 41, 1, 'noor@example.com');

INSERT INTO products (name, category, price, stock) VALUES
  ('Kettle', 'kitchen', 32.5, 14), ('Teapot', 'kitchen', 18.0, 3), ('Blender', 'kitchen', 74.0, 0),
  ('Toaster', 'kitchen', 41.0, 22), ('Whisk', 'kitchen', 6.5, 60), ('Spade', 'garden', 27.0, 9),
  ('Hose', 'garden', 21.5, 2), ('Bench', 'garden', 140.0, 4), ('Rake', 'garden', 15.0, 31),
  ('Lamp', 'office', 48.0, 17), ('Desk', 'office', 210.0, 0), ('Stapler', 'office', 8.0, 45),
  ('Kite', 'toys', 12.5, 26), ('Puzzle', 'toys', 9.5, 7);

INSERT INTO orders (customer_id, product_id, quantity, status, year) VALUES
  (1, 1, 2, 'S', 2023), (1, 10, 1, 'S', 2024), (1, 13, 3, 'P', 2025), (1, 5, 6, 'X', 2024), (1, 1, 1, 'S', 2025),
  (2, 6, 1, 'S', 2023), (2, 7, 2, 'X', 2024), (3, 11, 1, 'S', 2024), (3, 10, 2, 'S', 2024), (3, 12, 10, 'P', 2025),
  (4, 2, 4, 'S', 2023), (4, 1, 1, 'P', 2025), (5, 8, 1, 'S', 2024), (5, 9, 2, 'S', 2025), (5, 6, 1, 'X', 2025),
  (5, 1, 3, 'S', 2024), (6, 13, 1, 'S', 2025), (7, 2, 2, 'P', 2025), (7, 4, 1, 'S', 2023), (8, 12, 8, 'S', 2024),
  (8, 10, 1, 'P', 2025), (10, 11, 2, 'S', 2025), (10, 5, 5, 'S', 2023), (10, 4, 1, 'X', 2024), (11, 9, 3, 'P', 2025),
  (13, 13, 7, 'S', 2024), (13, 1, 2, 'S', 2025), (14, 7, 1, 'P', 2024), (14, 10, 4, 'S', 2025);
