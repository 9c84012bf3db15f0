import unittest

from leap import is_leap


class LeapYears(unittest.TestCase):
    def test_every_fourth_year_is_one(self):
        self.assertEqual([is_leap(year) for year in range(2023, 2029)], [False, True, False, False, False, True])

    def test_most_centuries_are_not(self):
        self.assertFalse(is_leap(1900))
        self.assertFalse(is_leap(2100))

    def test_every_fourth_century_is_one(self):
        self.assertTrue(is_leap(2000))
        self.assertTrue(is_leap(2400))
