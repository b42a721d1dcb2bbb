"""Find your next customers in other companies' data, while nobody hands data over."""
