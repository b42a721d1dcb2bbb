"""Small safe interfaces over the arithmetic. Nothing here knows of trees."""
