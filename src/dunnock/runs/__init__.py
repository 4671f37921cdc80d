"""Run directories, the leaderboard and experiment tracking."""
