"""The libpq recipe, against a real PostgreSQL that listens only in a temporary folder."""

import socket

from harness import PATIENCE, ExampleTest, program, run
from postgres_server import DATABASE, main


def query(*sql_and_parameters, database=DATABASE, seconds=PATIENCE):
    result = run(program("postgres"), database, str(seconds), *sql_and_parameters)
    return result.returncode, result.stdout, result.stderr


class Postgres(ExampleTest):
    def assert_fails(self, outcome, cause):
        self.assertEqual(outcome[:2], (1, ""))
        self.assertIn(cause, outcome[2])

    def test_rows_come_back_and_parameters_stay_values(self):
        name = "'); DROP TABLE items; --"
        self.assertEqual(query("CREATE TABLE items (name text, price int)"), (0, "", ""))
        self.assertEqual(query("INSERT INTO items VALUES ($1, 1), ('b', $2)", name, "2")[0], 0)
        self.assertEqual(query("SELECT * FROM items ORDER BY 2"), (0, f"{name}\t1\nb\t2\n", ""))

    def test_a_query_and_a_result_larger_than_the_socket_buffers(self):
        parameters = [str(digit) * 100_000 for digit in range(1, 9)]
        sql = "SELECT " + ", ".join(f"${number}::text" for number in range(1, 9))
        self.assertTrue(query(sql, *parameters) == (0, "\t".join(parameters) + "\n", ""))

    def test_the_loop_keeps_time_during_a_slow_query(self):
        self.assert_fails(query("SELECT pg_sleep(3600)", seconds=0.2), "timed out")

    def test_the_loop_keeps_time_while_a_server_does_not_greet(self):
        folder = self.folder()
        with socket.socket(socket.AF_UNIX) as silent:
            silent.bind(folder + "/.s.PGSQL.5432")
            silent.listen()
            self.assert_fails(query("SELECT 1", database=f"host={folder}", seconds=0.1), "timed")

    def test_the_watcher_follows_libpq_to_another_socket(self):
        # With no standby among the hosts, libpq leaves the server and then connects to it again.
        database = DATABASE + " target_session_attrs=prefer-standby"
        self.assertEqual(query("SELECT 1", database=database), (0, "1\n", ""))

    def test_each_failure_names_its_cause(self):
        self.assert_fails(query("SELEC 1"), "syntax error")
        self.assert_fails(query("COPY (SELECT 1) TO STDOUT"), "not supported")
        self.assert_fails(query("SELECT pg_terminate_backend(pg_backend_pid())"), "connection")
        self.assert_fails(query("SELECT 1", database=DATABASE + " dbname=none"), "does not exist")
        self.assert_fails(query("SELECT 1", database=f"host={self.folder()}"), "No such file")
        self.assert_fails(query("SELECT 1", seconds="soon"), "usage")


main("postgres")
