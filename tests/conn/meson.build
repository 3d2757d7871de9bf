test_programs += {'name': 'conn/round_trip', 'sources': files('round_trip.c')}
