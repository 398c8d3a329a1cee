"""Past events over HTTP: `GET /events`, and what the page needs to review them."""
