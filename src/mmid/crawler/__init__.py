"""HTTP client, downloads and crawl state."""
