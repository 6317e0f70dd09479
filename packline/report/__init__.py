"""The report that every command gives, and `report.html`. Workers gather what the page shows, as plain JSON."""
