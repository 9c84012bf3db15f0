-- How many customers are there?
SELECT COUNT(*) FROM customers;
-- How many orders are there?
SELECT COUNT(*) FROM orders;
-- How many customers live in Paris?
SELECT COUNT(*) FROM customers WHERE city = 'Paris';
-- How many customers live in Berlin?
SELECT COUNT(*) FROM customers WHERE city = 'Berlin';
-- What are the names of the customers in Lisbon?
SELECT name FROM customers WHERE city = 'Lisbon';
-- What are the names of the customers in Oslo?
SELECT name FROM customers WHERE city = 'Oslo';
-- What does the Kettle cost?
SELECT price FROM products WHERE name = 'Kettle';
-- What does the Lamp cost?
SELECT price FROM products WHERE name = 'Lamp';
-- Where does Alice live?
SELECT city FROM customers WHERE name = 'Alice';
-- Where does Hugo live?
SELECT city FROM customers WHERE name = 'Hugo';
-- Name the products that cost less than 20.
SELECT name FROM products WHERE price < 20;
-- Name the products that cost less than 45.
SELECT name FROM products WHERE price < 45;
-- Name the customers aged between 30 and 50.
SELECT name FROM customers WHERE age BETWEEN 30 AND 50;
-- Name the customers aged between 20 and 40.
SELECT name FROM customers WHERE age BETWEEN 20 AND 40;
-- What is the average price of kitchen products?
SELECT AVG(price) FROM products WHERE category = 'kitchen';
-- What is the average price of garden products?
SELECT AVG(price) FROM products WHERE category = 'garden';
-- What is the highest price of any product?
SELECT MAX(price) FROM products;
-- What is the lowest price of any product?
SELECT MIN(price) FROM products;
-- What is the name of the oldest customer?
SELECT name FROM customers ORDER BY age DESC LIMIT 1;
-- What is the name of the youngest customer?
SELECT name FROM customers ORDER BY age LIMIT 1;
-- Name the 3 most expensive products.
SELECT name FROM products ORDER BY price DESC LIMIT 3;
-- Name the 5 most expensive products.
SELECT name FROM products ORDER BY price DESC LIMIT 5;
-- List the different cities of the customers.
SELECT DISTINCT city FROM customers;
-- List the different categories of the products.
SELECT DISTINCT category FROM products;
-- How many different customers have been in an order?
SELECT COUNT(DISTINCT customer_id) FROM orders;
-- How many different products have been in an order?
SELECT COUNT(DISTINCT product_id) FROM orders;
-- For each city, give it and its number of customers.
SELECT city, COUNT(*) FROM customers GROUP BY city;
-- For each category, give it and its number of products.
SELECT category, COUNT(*) FROM products GROUP BY category;
-- Show each city with the average age of its customers.
SELECT city, AVG(age) FROM customers GROUP BY city;
-- Show each category with the average price of its products.
SELECT category, AVG(price) FROM products GROUP BY category;
-- How many units were ordered in 2024?
SELECT SUM(quantity) FROM orders WHERE year = 2024;
-- How many units were ordered in 2025?
SELECT SUM(quantity) FROM orders WHERE year = 2025;
-- List the names of all customers in alphabetical order.
SELECT name FROM customers ORDER BY name;
-- List the names of all products in alphabetical order.
SELECT name FROM products ORDER BY name;
-- Which product names start with T?
SELECT name FROM products WHERE name LIKE 'T%';
-- Which product names start with K?
SELECT name FROM products WHERE name LIKE 'K%';
-- Name the customers who have no email.
SELECT name FROM customers WHERE email IS NULL;
-- Name the customers who have an email.
SELECT name FROM customers WHERE email IS NOT NULL;
-- Name the customers in Paris who are older than 40.
SELECT name FROM customers WHERE city = 'Paris' AND age > 40;
-- Name the customers in Berlin who are older than 25.
SELECT name FROM customers WHERE city = 'Berlin' AND age > 25;
-- How many customers are from Oslo or Lisbon?
SELECT COUNT(*) FROM customers WHERE city IN ('Oslo', 'Lisbon');
-- How many customers are from Paris or Oslo?
SELECT COUNT(*) FROM customers WHERE city IN ('Paris', 'Oslo');
-- Name the products outside the kitchen category.
SELECT name FROM products WHERE category != 'kitchen';
-- Name the products outside the office category.
SELECT name FROM products WHERE category != 'office';
-- Name the products whose price is above the average.
SELECT name FROM products WHERE price > (SELECT AVG(price) FROM products);
-- Name the customers whose age is above the average.
SELECT name FROM customers WHERE age > (SELECT AVG(age) FROM customers);
-- Which cities have more than 3 customers?
SELECT city FROM customers GROUP BY city HAVING COUNT(*) > 3;
-- Which categories have more than 3 products?
SELECT category FROM products GROUP BY category HAVING COUNT(*) > 3;
-- What is the stock of all garden products worth?
SELECT SUM(price * stock) FROM products WHERE category = 'garden';
-- What is the stock of all toys products worth?
SELECT SUM(price * stock) FROM products WHERE category = 'toys';
-- What is the gap between the highest and lowest price of the products?
SELECT MAX(price) - MIN(price) FROM products;
-- What is the gap between the highest and lowest age of the customers?
SELECT MAX(age) - MIN(age) FROM customers;
-- How many orders are pending?
SELECT COUNT(*) FROM orders WHERE status = 'P';
-- How many orders are cancelled?
SELECT COUNT(*) FROM orders WHERE status = 'X';
-- What is the total quantity of the shipped orders?
SELECT SUM(quantity) FROM orders WHERE status = 'S';
-- What is the total quantity of the pending orders?
SELECT SUM(quantity) FROM orders WHERE status = 'P';
-- How many orders of 2025 were shipped?
SELECT COUNT(*) FROM orders WHERE status = 'S' AND year = 2025;
-- How many orders of 2024 were cancelled?
SELECT COUNT(*) FROM orders WHERE status = 'X' AND year = 2024;
-- Name the gold customers.
SELECT name FROM customers WHERE tier = 3;
-- Name the silver customers.
SELECT name FROM customers WHERE tier = 2;
-- What is the average age of bronze customers?
SELECT AVG(age) FROM customers WHERE tier = 1;
-- What is the average age of gold customers?
SELECT AVG(age) FROM customers WHERE tier = 3;
-- Name the senior customers.
SELECT name FROM customers WHERE age >= 65;
-- Count the senior customers.
SELECT COUNT(*) FROM customers WHERE age >= 65;
-- Name the products that are low on stock.
SELECT name FROM products WHERE stock < 5;
-- Name the products that are sold out.
SELECT name FROM products WHERE stock = 0;
-- How many bulk orders were there in 2024?
SELECT COUNT(*) FROM orders WHERE quantity >= 5 AND year = 2024;
-- How many bulk orders were there in 2025?
SELECT COUNT(*) FROM orders WHERE quantity >= 5 AND year = 2025;
-- How many orders has Alice placed?
SELECT COUNT(*) FROM orders JOIN customers ON customers.id = customer_id WHERE name = 'Alice';
-- How many orders has Chen placed?
SELECT COUNT(*) FROM orders JOIN customers ON customers.id = customer_id WHERE name = 'Chen';
-- How many units of the Kettle were ordered in all?
SELECT SUM(quantity) FROM orders JOIN products ON products.id = product_id WHERE name = 'Kettle';
-- How many units of the Kite were ordered in all?
SELECT SUM(quantity) FROM orders JOIN products ON products.id = product_id WHERE name = 'Kite';
-- How many orders came from customers in Berlin?
SELECT COUNT(*) FROM orders JOIN customers ON customers.id = customer_id WHERE city = 'Berlin';
-- How many orders came from customers in Lisbon?
SELECT COUNT(*) FROM orders JOIN customers ON customers.id = customer_id WHERE city = 'Lisbon';
-- Name the customers that appear in no order.
SELECT name FROM customers WHERE id NOT IN (SELECT customer_id FROM orders);
-- Name the products that appear in no order.
SELECT name FROM products WHERE id NOT IN (SELECT product_id FROM orders);
-- What is the total of price times quantity over the orders of 2023?
SELECT SUM(price * quantity) FROM orders JOIN products ON products.id = product_id WHERE year = 2023;
-- What is the total of price times quantity over the orders of 2024?
SELECT SUM(price * quantity) FROM orders JOIN products ON products.id = product_id WHERE year = 2024;
-- Name the different products that Elif ordered.
SELECT DISTINCT products.name FROM orders JOIN products ON products.id = product_id JOIN customers ON customers.id = customer_id WHERE customers.name = 'Elif';
-- Name the different products that Jonas ordered.
SELECT DISTINCT products.name FROM orders JOIN products ON products.id = product_id JOIN customers ON customers.id = customer_id WHERE customers.name = 'Jonas';
