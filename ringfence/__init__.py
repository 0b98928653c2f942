"""The core of Ringfence: tables, graphs, models, the online store and scoring."""
